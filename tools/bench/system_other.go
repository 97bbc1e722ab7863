//go:build !linux

package main

import "os"

func evict(*os.File) { skip("evicting a file needs Linux") }

func peakRSS(int) int64                { return 0 }
func bytesWritten() int64              { return 0 }
func bytesRead(*os.ProcessState) int64 { return 0 }
func freeDisk(string) int64            { return 0 }
