package vcluster

// SleepModeIgnoreHeader marks a request that vCluster's platform should not count as activity.
const SleepModeIgnoreHeader = "X-Sleep-Mode-Ignore"
