package inbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/filterstore/filterstore/internal/osfs"
)

// connect returns the two ends of a line in a new store.
func connect(t *testing.T) (store string, guest, writer *Line) {
	t.Helper()
	store = t.TempDir()
	guest, err := Dial(osfs.FS{}, store, time.Minute, func() bool {
		for _, line := range Accept(osfs.FS{}, store) {
			writer = line
		}
		return false
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		guest.Close()
		writer.Close()
	})
	return store, guest, writer
}

func TestMessagesArriveWholeAndLeaveNothing(t *testing.T) {
	store, guest, writer := connect(t)
	if err := guest.Send([]byte("two "), []byte("parts")); err != nil {
		t.Fatal(err)
	}
	if message, err := writer.Receive(t.Context(), time.Minute); err != nil || string(message) != "two parts" {
		t.Fatalf("the writer got %q, %v", message, err)
	}
	if err := writer.Send([]byte("last")); err != nil {
		t.Fatal(err)
	}
	writer.Close()
	if message, err := guest.Receive(t.Context(), time.Minute); err != nil || string(message) != "last" {
		t.Fatalf("after the writer's end, the guest got %q, %v", message, err)
	}
	if _, err := guest.Receive(t.Context(), time.Minute); !errors.Is(err, ErrGone) {
		t.Fatalf("got %v, want ErrGone", err)
	}
	guest.Close()
	if _, err := os.Stat(filepath.Join(store, Name)); err == nil {
		t.Error("the inbox is left behind")
	}
}

func TestMessageThatNobodyTakesIsWithdrawn(t *testing.T) {
	_, guest, writer := connect(t)
	if err := guest.Send([]byte("change")); err != nil {
		t.Fatal(err)
	}
	if _, err := guest.Receive(t.Context(), time.Millisecond); !errors.Is(err, ErrSilent) {
		t.Fatalf("got %v, want ErrSilent", err)
	}
	guest.Close()
	if message, err := writer.Receive(t.Context(), time.Minute); !errors.Is(err, ErrGone) {
		t.Fatalf("the writer got %q, %v", message, err)
	}
}

func TestOnlyAWorkerIsWaitedFor(t *testing.T) {
	_, guest, writer := connect(t)
	// A sign that is there already buys one more wait, however slow this machine is.
	guest.Working(time.Millisecond, func() {
		for _, err := os.Stat(filepath.Join(guest.dir, working)); err != nil; time.Sleep(time.Millisecond) {
			_, err = os.Stat(filepath.Join(guest.dir, working))
		}
	})
	const patience = 40 * time.Millisecond
	start := time.Now()
	if _, err := writer.ReceiveFromWorker(t.Context(), patience); !errors.Is(err, ErrSilent) {
		t.Fatalf("got %v, want ErrSilent", err)
	}
	if waited := time.Since(start); waited < patience {
		t.Errorf("the writer gave up after %v, despite a sign of work", waited)
	}
}
