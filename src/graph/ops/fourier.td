// The internal ops hold a complex number as two floats on the last axis.

def FourierRows : GraphOp<"fourier_rows", [Internal, RuntimeOp, OwnGradient]> {
  let summary = "The unscaled transform of pairs along the axis before the last.";
  let arguments = (ins Floats:$x, Flag:$inverse);
}

def Dft : GraphOp<"dft", [Composite]> {
  let summary = "The transform of length n along an axis, of floats whose last axis holds the parts.";
  let description = [{
    That axis is 2 for a real and an imaginary part, or 1 for real numbers. With `onesided`, the
    spectrum has only its first n / 2 + 1 entries, and the inverse is real.
  }];
  let arguments = (ins Floats:$x, Size:$n, Int:$axis, Default<Flag, "false">:$inverse,
                   Default<Flag, "false">:$onesided, Default<Text, "\"backward\"">:$norm);
}

class Transform<string mnemonic, GraphTensor t, string summary_> : GraphOp<mnemonic, [Composite]> {
  let summary = summary_;
  let arguments = (ins t:$x, Default<Size, "-1">:$n, Default<Int, "-1">:$axis,
                   Default<Text, "\"backward\"">:$norm);
}

def Fft : Transform<"fft", AnyData, "The discrete Fourier transform along an axis, as complex64."> {
  let description = [{
    x is complex64, or floats of 32 bits at most. It is cut or padded with zeros to length n, unless
    that is -1. `norm` is "backward", "ortho" or "forward", as in NumPy. Any length takes O(n log n).
  }];
}
def Ifft : Transform<"ifft", AnyData, "The inverse of `fft`.">;
def Rfft : Transform<"rfft", Floats, "The first n / 2 + 1 entries of the `fft` of real numbers.">;
def Irfft : Transform<"irfft", AnyData, "The inverse of `rfft`: n real numbers, as float32."> {
  let description = [{ By default, n is 2 * (m - 1) for an axis of size m. }];
}
