warpsmith_mlir_library(Plan CacheInterface.cpp Interface.cpp LaunchPlan.cpp Work.cpp LINK Arbiter BundleWriter)
