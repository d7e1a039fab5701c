"""asv entries. Each runs a phase of envaudit in the stack of the commit that asv has checked out."""

from envaudit.asv_entries import entry

track_probe = entry("probe")
track_check = entry("check")
track_replay = entry("replay")
track_reuse = entry("reuse")
track_siblings = entry("siblings")
track_aliasing = entry("aliasing")
track_step_seconds = entry("step_seconds")
track_reset_seconds = entry("reset_seconds")
track_make_seconds = entry("make_seconds")
track_step_instructions = entry("step_instructions")
track_reset_instructions = entry("reset_instructions")
track_make_instructions = entry("make_instructions")
track_import_seconds = entry("import_seconds")
track_peak_memory_bytes = entry("peak_memory_bytes")
track_train_step_seconds = entry("train_step_seconds")
track_train_steps_to_threshold = entry("train_steps_to_threshold")
track_train_seconds_to_threshold = entry("train_seconds_to_threshold")
track_recorder_frame_seconds = entry("recorder_frame_seconds")
