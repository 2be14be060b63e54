// Gathers the definitions of the passes, for their reference page.

include "passes/graph/Passes.td"
include "passes/zero/Passes.td"
include "passes/sched/Passes.td"
