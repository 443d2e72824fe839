/// The expert of a pair. An id that names none fails the run, and counts as the first.
uint expert_of(uint pair) {
  const uint offset =
      pair / job.routing.used * job.routing.token_stride + pair % job.routing.used * job.routing.slot_stride;
  const int id = int(Words(job.routing.ids + offset).at[0]);
  return is_in_range(kExpertFault, id, job.routing.experts) ? id : 0;
}
