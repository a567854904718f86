// Everything that the graph dialect defines.

include "dialects/graph/Primitives.td"
include "dialects/graph/Views.td"
