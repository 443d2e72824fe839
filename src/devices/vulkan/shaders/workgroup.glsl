// Sums and maxima over a workgroup, with subgroups of any size from four. Every thread calls them, and gets the result.

shared vec4 subgroup_results[(kThreads + 3) / 4];

/// Some drivers run narrower subgroups than gl_SubgroupSize says.
uint subgroup_lanes() { return kThreads >> findMSB(gl_NumSubgroups); }

void share_result(vec4 result) {
  barrier();
  if (subgroupElect()) subgroup_results[gl_SubgroupID] = result;
  barrier();
}

vec4 group_sum(vec4 value) {
  share_result(subgroupAdd(value));
  vec4 total = vec4(0);
  for (uint i = gl_SubgroupInvocationID; i < gl_NumSubgroups; i += subgroup_lanes()) total += subgroup_results[i];
  return subgroupAdd(total);
}

vec4 group_max(vec4 value) {
  share_result(subgroupMax(value));
  vec4 top = subgroup_results[0];
  for (uint i = gl_SubgroupInvocationID; i < gl_NumSubgroups; i += subgroup_lanes())
    top = max(top, subgroup_results[i]);
  return subgroupMax(top);
}

float group_sum(float value) { return group_sum(vec4(value)).x; }
float group_max(float value) { return group_max(vec4(value)).x; }
