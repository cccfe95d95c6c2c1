"""`plimsoll estimator`: the gRPC service that Karmada's scheduler and descheduler ask."""
