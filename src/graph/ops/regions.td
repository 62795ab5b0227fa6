// Each op cuts boxes out of [batch, channels, height, width], and gives [boxes, channels, sizes...].
class OverBoxes<string mnemonic, string summary_, dag more> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let arguments = !con((ins Floats:$x, Floats:$boxes, Indices:$batch_indices, SizeList:$sizes),
                       more);
}

def CropAndResize : OverBoxes<"crop_and_resize",
                              "Resizes boxes of [batch, channels, height, width] to two `sizes`.",
                              (ins Default<Text, "\"linear\"">:$mode, Default<Real, "0.0">:$fill)> {
  let description = [{
    A box is [top, left, bottom, right], from 0 at the first pixel to 1 at the last, in the image
    that its batch index names. `mode` is "nearest" or "linear". Outside the image lies `fill`.
  }];
}

def RoiAlign : OverBoxes<"roi_align",
                         "Cuts boxes into `sizes` bins, and pools bilinear samples of each bin.",
                         (ins Default<Real, "1.0">:$scale, Default<Int, "0">:$samples,
                          Default<Text, "\"average\"">:$mode, Default<Flag, "true">:$half_pixel)> {
  let description = [{
    A box times `scale` is [left, top, right, bottom] in pixels. `half_pixel` moves it back by half
    a pixel; without that, it spans one pixel or more. A bin has `samples` along each axis, or by
    default one for each pixel that it spans. `mode` is "average", or "max" for the largest of the
    samples' weighted pixels.
  }];
  let options = "RoiAlignOptions";
}

def RoiPool : OverBoxes<"roi_pool", "Cuts boxes into `sizes` bins, and gives each one's largest pixel.",
                        (ins Default<Real, "1.0">:$scale)> {
  let description = [{
    A box times `scale`, rounded, is the first and last pixels as [left, top, right, bottom]. A bin
    outside the image gives 0.
  }];
}
