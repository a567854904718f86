warpsmith_mlir_library(Plan Interface.cpp LaunchPlan.cpp LINK Arbiter BundleWriter Oracle)
