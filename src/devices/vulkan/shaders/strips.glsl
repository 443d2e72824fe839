// Where the parts of a packed matrix lie. See kernels/formats.h.

Address strip_of(Packed weight, uint matrix, uint row) {
  return weight.at + uint64_t(matrix * ceil_div(weight.rows, kStripRows) + row / kStripRows) * weight.strip_bytes;
}

/// The power of two that brings a row into the range of F16.
Address factor_address(Packed weight, Address strip, uint lane) {
  return strip + (weight.strip_bytes - 4 * (kStripRows - lane));
}
