package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if os.Getenv("DEDUP_CHILD") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// consume runs the consumer as a child and returns the events that it delivered.
// It kills the child a moment after the given number of them, unless that is 0.
func consume(t *testing.T, dir string, killAfter int, moment time.Duration) (events []string, killed bool) {
	t.Helper()
	cmd := exec.Command(os.Args[0], filepath.Join(dir, "store"), filepath.Join(dir, "log"))
	cmd.Env = append(os.Environ(), "DEDUP_CHILD=1")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if events = append(events, lines.Text()); len(events) == killAfter {
			time.Sleep(moment)
			_ = cmd.Process.Kill() // it may have finished
		}
	}
	err = cmd.Wait()
	if stderr.Len() > 0 || err != nil && killAfter == 0 {
		t.Fatalf("consumer: %v: %s", err, &stderr)
	}
	return events, err != nil
}

func TestNoEventIsDroppedByAKill(t *testing.T) {
	const rounds = 25
	rng := rand.New(rand.NewPCG(1, 2))
	dir := t.TempDir()
	var log []byte
	deliveries := make(map[string]int)
	for range 50_000 {
		event := fmt.Sprintf("%d %0200d", rng.IntN(40_000), 0)
		log = fmt.Appendln(log, event)
		deliveries[event] = 0
	}
	if err := os.WriteFile(filepath.Join(dir, "log"), log, 0o600); err != nil {
		t.Fatal(err)
	}

	kills, total := 0, 0
	for round := range rounds + 1 {
		killAfter := 1 + rng.IntN(2*batchSize)
		if round == rounds {
			killAfter = 0
		}
		moment := time.Duration(rng.IntN(500)) * time.Microsecond
		if round%2 == 0 {
			moment = 20 * time.Millisecond // the pipe fills, so the kill lands inside a delivery
		}
		events, killed := consume(t, dir, killAfter, moment)
		for _, event := range events {
			deliveries[event]++
		}
		total += len(events)
		if killed {
			kills++
		}
	}
	if kills < 5 {
		t.Fatalf("only %d kills landed", kills)
	}
	for event, n := range deliveries {
		if n == 0 {
			t.Fatalf("event %.8q was dropped", event)
		}
	}
	if repeats := total - len(deliveries); repeats > kills*batchSize {
		t.Errorf("%d repeats after %d kills, want at most a batch each", repeats, kills)
	}

	// The first line is behind the cursor, so the new ID put there is never read.
	log = append([]byte("999999 "), log[7:]...)
	if err := os.WriteFile(filepath.Join(dir, "log"), append(log, "100001 late\n"...), 0o600); err != nil {
		t.Fatal(err)
	}
	if events, _ := consume(t, dir, 0, 0); len(events) != 1 || events[0] != "100001 late" {
		t.Errorf("a later run delivered %q, want only the appended event", events)
	}
}
