"""Prints what transformers makes of a JSON request on stdin. It runs in PyTorch's environment."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

request = json.load(sys.stdin)
tokenizer = AutoTokenizer.from_pretrained(request["folder"])
model = AutoModelForCausalLM.from_pretrained(request["folder"], dtype=torch.float32)


def continuation(tokens):
    prompt = torch.tensor([tokens])
    made = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=request["max_tokens"],
    )
    return tokenizer.decode(made[0, len(tokens) :], skip_special_tokens=True)


def render(chat, tokenize):
    return tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, tokenize=tokenize, return_dict=False
    )


answers = {
    "tokens": [tokenizer.encode(text) for text in request["texts"]],
    "continuations": [continuation(tokenizer.encode(text)) for text in request["prompts"]],
    "rendered": [render(chat, False) for chat in request["chats"]],
    "chat_tokens": [render(chat, True) for chat in request["chats"]],
    "replies": [continuation(render(chat, True)) for chat in request["chats"]],
}
json.dump(answers, sys.stdout)
