/* Runs a package that takes one float32 tensor, on zeros, and prints its first output.
 * Usage: run_package MODEL.sartor */
#include <sartor/runtime.h>

#include <stdio.h>
#include <stdlib.h>

static void check(sartor_status status) {
  if (status == SARTOR_OK) return;
  fprintf(stderr, "%s\n", sartor_last_error());
  exit(1);
}

int main(int argc, char **argv) {
  sartor_program *program = NULL;
  check(sartor_load(argc > 1 ? argv[1] : "model.sartor", NULL, &program));

  sartor_port port = {.size = sizeof(port)};
  check(sartor_get_port(program, NULL, SARTOR_INPUTS, 0, &port));
  size_t count = 1;
  for (int axis = 0; axis < port.rank; ++axis) {
    if (port.shape[axis] == SARTOR_UNKNOWN) port.shape[axis] = 1;
    count *= (size_t)port.shape[axis];
  }
  float *zeros = calloc(count, sizeof(float));
  sartor_input input = {.name = port.name,
                        .dtype = SARTOR_FLOAT32,
                        .rank = port.rank,
                        .shape = port.shape,
                        .data = zeros,
                        .bytes = count * sizeof(float)};

  /* With no room, the first try only says how much is needed. */
  sartor_output output = {0};
  sartor_status status = sartor_run(program, NULL, &input, 1, &output, 1);
  if (status == SARTOR_BUFFER_TOO_SMALL) {
    output.capacity = (size_t)output.bytes;
    output.data = malloc(output.capacity);
    status = sartor_run(program, NULL, &input, 1, &output, 1);
  }
  check(status);

  const float *values = output.data;
  for (size_t i = 0; output.dtype == SARTOR_FLOAT32 && i < 8 && i < output.capacity / 4; ++i)
    printf("%g\n", values[i]);
  free(output.data);
  free(zeros);
  check(sartor_free(program));
}
