// What follows a product in a projection: see graph/ops/projection.h. It works on an even output and the one after it.
#include "result_row.glsl"
#include "stages.glsl"

layout(constant_id = 1) const uint kActivation = kNoActivation;

/// All that it has to read, so that the loads overlap.
struct Extras {
  vec2 bias;
  vec2 multiplier_bias;
  vec2 turn;
  vec2 residual;
  int row;
};

Extras load_extras(uint token, uint first) {
  const uint outputs = job.weight.rows;
  const uint second = min(first + 1, outputs - 1);
  Extras extras = Extras(vec2(0), vec2(0), vec2(1, 0), vec2(0), 0);
  if (has(kBiases) && job.epilogue.bias != 0)
    extras.bias = vec2(Floats(job.epilogue.bias).at[first], Floats(job.epilogue.bias).at[second]);
  if (has(kBiases) && job.epilogue.multiplier_bias != 0) {
    Floats bias = Floats(job.epilogue.multiplier_bias);
    extras.multiplier_bias = vec2(bias.at[first], bias.at[second]);
  }
  if (has(kRope)) {
    const uint pair = first % job.epilogue.head_size / 2;
    const uint angle = token * job.epilogue.pairs + pair;
    if (pair < job.epilogue.pairs)
      extras.turn = vec2(Floats(job.epilogue.cosines).at[angle], Floats(job.epilogue.sines).at[angle]);
  }
  if (has(kResidual)) {
    Floats residual = Floats(job.epilogue.residual + 4 * token * outputs);
    extras.residual = vec2(residual.at[first], residual.at[second]);
  }
  extras.row = has(kSetRows) ? result_row(token) : int(token);
  return extras;
}

void finish_pair(uint first, Extras extras, vec2 values, vec2 multipliers) {
  values += extras.bias;
  if (kActivation == kSiluActivation) {
    [[unroll]] for (uint i = 0; i < 2; ++i)
      values[i] = apply_function(Function_kSilu, job.epilogue.constants, values[i], 0);
  } else if (kActivation == kAnyActivation) {
    [[dont_unroll]] for (uint i = 0; i < 2; ++i)
      values = vec2(values.y, apply_function(job.epilogue.activation, job.epilogue.constants, values.x, 0));
  }
  if (has(kGate)) values *= multipliers + extras.multiplier_bias;
  if (has(kRope)) values = values * extras.turn.x + vec2(-values.y, values.x) * extras.turn.y;
  values += extras.residual;
  if (has(kSetRows) && extras.row < 0) return;
  const uint type = has(kSetRows) ? job.epilogue.result_type : Type_F32;
  const Address to = job.epilogue.result + (extras.row * job.weight.rows + first) * float_bytes(type);
  store_float(to, type, values.x);
  if (first + 1 < job.weight.rows) store_float(to + float_bytes(type), type, values.y);
}
