"""The policy files of pomdp-solve (.alpha and .pg) and of SARSOP (.policy)."""
