// The input of a projection. An RMS norm only scales a token's results, so its factor is applied to those.

layout(constant_id = 2) const bool kIsInQuads = true;  // Whether four floats can be loaded at once.

/// Floats 4 * quad to 4 * quad + 3 of a row; zeros past its end.
vec4 quad_of_row(Address row, uint quad) {
  const uint width = job.prologue.width;
  if (kIsInQuads) return 4 * quad < width ? FloatQuads(row).at[quad] : vec4(0);
  vec4 values = vec4(0);
  [[dont_unroll]] for (uint i = 4 * quad; i < min(4 * quad + 4, width); ++i)
    values[i % 4] = Floats(row).at[i];
  return values;
}

vec4 input_quad(uint token, uint quad) { return quad_of_row(job.prologue.x + 4 * token * job.prologue.width, quad); }
vec4 gain_quad(uint quad) { return job.prologue.gain != 0 ? quad_of_row(job.prologue.gain, quad) : vec4(1); }

float norm_factor(float squares) {
  return job.prologue.is_normed != 0 ? inversesqrt(squares / float(job.prologue.width) + job.prologue.epsilon) : 1;
}
