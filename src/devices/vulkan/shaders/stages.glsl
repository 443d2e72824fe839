// Which of its optional stages a job has. A GPU gets a pipeline with no others, because a short kernel spends much of
// its time on fetching its own code. Software reads them from the job, because it is slow to compile.
layout(constant_id = 11) const uint kStages = 0;

bool has(uint stage) { return ((kIsSoftware ? job.stages : kStages) & stage) != 0; }
