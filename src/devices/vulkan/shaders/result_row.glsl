/// The row of the result that a token's outputs go to. Negative if there is no such row, which fails the run.
int result_row(uint token) {
  if (job.epilogue.rows == 0) return int(token);
  const uint type = job.epilogue.rows_type;
  const int64_t chosen = load_index(job.epilogue.rows + token * (type == Type_I32 ? 4 : 8), type);
  return is_in_range(kSetRowsFault, chosen, job.epilogue.result_rows) ? int(chosen) : -1;
}
