// Every op of the array dialect.

include "midend/array/LayerOps.td"
include "midend/array/PhaseOps.td"
include "midend/array/StreamOps.td"
