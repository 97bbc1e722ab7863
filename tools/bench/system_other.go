//go:build !linux

package main

import (
	"os"
	"time"
)

func evict(*os.File) { skip("evicting a file needs Linux") }

func peakRSS(int) int64                                  { return 0 }
func bytesWritten() int64                                { return 0 }
func diskTraffic(*os.ProcessState) (read, written int64) { return 0, 0 }
func processorTime() time.Duration                       { return 0 }
func ownHoldings() holdings                              { return holdings{} }
func freeDisk(string) int64                              { return 0 }
