// The primitives. The op-kinds, in OpKinds.td, are generated apart: importers need none of them.

include "dialects/graph/Primitives.td"
include "dialects/graph/Views.td"
