// The recurrent layers of graph/ops/recurrence.h. A team of kTeam threads keeps one row of a state in registers from
// the first token to the last.
#version 460
#define JOB RecurrenceJob
#include "common.glsl"
#include "functions.glsl"

layout(constant_id = 1) const uint kRule = 0;
layout(constant_id = 2) const uint kTeam = 16;
layout(constant_id = 3) const uint kEach = 8;

shared float parts[kThreads];

float team_sum(float part) {
  barrier();
  parts[thread_index()] = part;
  barrier();
  float sum = 0;
  [[unroll]] for (uint i = 0; i < kTeam; ++i)
    sum += parts[thread_index() / kTeam * kTeam + i];
  return sum;
}

uint column(uint i) { return i * kTeam + thread_index() % kTeam; }

/// This thread's element `i` of a row as long as a key; zero past its end.
float element(Rows rows, uvec3 row, uint i) {
  return column(i) < job.key_size ? Floats(address_of(rows, uvec4(row, column(i)))).at[0] : 0;
}

void main() {
  const uint tokens = job.sizes.y;
  const uint heads = job.sizes.z;
  const uint rows = job.sizes.x * heads * job.sizes.w;
  const bool is_real = global_index() / kTeam < rows;
  const uint row = min(global_index() / kTeam, rows - 1);
  const uvec4 index = unflatten(row, uvec4(1, job.sizes.xzw));
  const uint sequence = index.y;
  const uint head = index.z;
  const uint key_head = kRule == Rule_kDelta ? head % job.key_heads : head / (heads / job.key_heads);
  int slot = job.slots != 0 ? int(Words(job.slots).at[sequence]) : int(sequence);
  if (!is_in_range(kRecurrenceFault, slot, job.slot_count)) slot = 0;

  float state[kEach];
  const uint first = ((slot * heads + head) * job.sizes.w + index.w) * job.key_size;
  [[unroll]] for (uint i = 0; i < kEach; ++i)
    state[i] = column(i) < job.key_size ? Floats(job.state).at[first + column(i)] : 0;

  for (uint token = 0; token < tokens; ++token) {
    const uvec3 own = uvec3(sequence, token, head);
    const uvec3 keyed = uvec3(sequence, token, key_head);
    float value = Floats(address_of(job.value, uvec4(own, index.w))).at[0];
    const bool has_strength = kRule == Rule_kSelective || kRule == Rule_kDelta;
    const float strength = has_strength ? Floats(address_of(job.first, uvec4(own, 0))).at[0] : 1;
    const float time = kRule == Rule_kSelective ? softplus(strength) : 1;
    float key[kEach];
    float probed = 0;
    float answer = 0;
    [[unroll]] for (uint i = 0; i < kEach; ++i) {
      key[i] = element(job.key, keyed, i);
      if (kRule == Rule_kRwkv6)
        answer += (state[i] + value * element(job.first, own, i) * key[i]) * element(job.query, keyed, i);
      if (kRule == Rule_kRwkv7) probed += state[i] * element(job.first, own, i);
      const float decay = element(job.decay, own, i);
      state[i] *= has_strength ? exp(decay * time) : decay;
      if (kRule == Rule_kDelta) probed += state[i] * key[i];
    }
    if (kRule == Rule_kRwkv7 || kRule == Rule_kDelta) probed = team_sum(probed);
    value = kRule == Rule_kDelta ? strength * (value - probed) : value * time;
    const uint age = tokens - 1 - token;
    [[unroll]] for (uint i = 0; i < kEach; ++i) {
      if (kRule == Rule_kRwkv7) state[i] += probed * element(job.eraser, own, i);
      state[i] += value * key[i];
      if (kRule != Rule_kRwkv6) answer += state[i] * element(job.query, keyed, i);
      if (is_real && age < job.snapshots && column(i) < job.key_size)
        FloatsOut(job.result).at[rows * tokens + (age * rows + row) * job.key_size + column(i)] = state[i];
    }
    answer = team_sum(answer);
    if (is_real && column(0) == 0)
      FloatsOut(job.result).at[((sequence * tokens + token) * heads + head) * job.sizes.w + index.w] =
          answer * job.scale;
  }
}
