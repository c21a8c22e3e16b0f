"""Values of policy graphs, planners and bounds."""
