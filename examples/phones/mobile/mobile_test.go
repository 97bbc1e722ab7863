package mobile

import (
	"slices"
	"testing"
)

func TestEveryNumberComesOnce(t *testing.T) {
	for _, span := range []uint64{1, 2, 7, 1000, 65536, 140_001} {
		s := NewShuffle(span)
		if s.Len() < span {
			t.Fatalf("span %d: only %d numbers", span, s.Len())
		}
		numbers := make([]uint64, s.Len())
		s.Fill(numbers, 0)
		slices.Sort(numbers)
		for i, number := range numbers {
			if number != First+uint64(i) {
				t.Fatalf("span %d: number %d is %d", span, i, number)
			}
		}
	}
}

// Numbers that came in clumps or evenly spaced would flatter an Exact filter.
func TestFullSpanLooksRandom(t *testing.T) {
	const buckets, mean = 50_000, 10
	s, counts := NewShuffle(Span), make([]float64, buckets)
	for i := range uint64(buckets * mean) {
		counts[(s.At(i)-First)/(Span/buckets)]++
	}
	var variance float64
	for _, count := range counts {
		variance += (count - mean) * (count - mean) / buckets
	}
	if variance < 0.9*mean || variance > 1.1*mean {
		t.Errorf("the variance is %.2f; random numbers have %d", variance, mean)
	}
	if last := s.At(s.Len() - 1); s.Len() < Span*0.9999 || last >= First+Span {
		t.Errorf("%d numbers, of which the last is %d", s.Len(), last)
	}
}
