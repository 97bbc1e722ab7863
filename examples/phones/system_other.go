//go:build !linux

package main

// Free disk and peak memory are read on Linux only. Elsewhere a full disk ends
// the load with an error, and the report leaves memory out.

func checkDisk(string, uint64) error { return nil }
func resetPeakMemory()               {}
func peakMemory() uint64             { return 0 }
