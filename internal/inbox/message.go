package inbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/osfs"
)

// Patience is how long either side waits for a process that may be stopped. While
// the writer waits for a guest's share of a commit, the merges of that filter wait too.
const Patience = 10 * time.Second

// Verb is what a message asks for.
type Verb string

// A guest asks these of the writer.
const (
	AskHello       Verb = "hello"
	AskCreate      Verb = "create"
	AskDelete      Verb = "delete"
	AskRename      Verb = "rename"
	AskImport      Verb = "import"
	AskReplace     Verb = "replace"
	AskCombine     Verb = "combine"
	AskCreateUnion Verb = "create-union"
	AskChange      Verb = "change"
	AskJudge       Verb = "change-if-needed"
	AskSync        Verb = "sync"
	AskMerge       Verb = "merge"
	AskCursor      Verb = "set-cursor"
	AskExpire      Verb = "expire"
	AskRebuild     Verb = "rebuild"
	AskCommit      Verb = "commit"
	AskEndRebuild  Verb = "end-rebuild"
)

// The writer asks these of a guest, before it answers.
const (
	AskApproval Verb = "approve"
	AskBytes    Verb = "read"
	AskCollect  Verb = "collect"
	AskRun      Verb = "build-run"
	AskLayers   Verb = "build-layers"
)

// TooOld returns the error for a verb that the other side does not know.
func TooOld(v Verb) error {
	return fmt.Errorf("the other process on this store is too old to %s: %w", v, errors.ErrUnsupported)
}

// Message is a request, or an answer if it has no verb. On the line it is one row of JSON, and then its data.
type Message struct {
	Verb    Verb `json:",omitempty"`
	Filter  Ref
	To      string                       `json:",omitempty"` // the new name
	Over    bool                         `json:",omitempty"` // a filter that has the new name is deleted
	Config  build.Config[string, string] `json:",omitzero"`
	Action  string                       `json:",omitempty"`
	Sources []Ref                        `json:",omitempty"`
	Rebuild int                          `json:",omitempty"` // its number, or 0 for a load on top of the contents
	Added   uint64                       `json:",omitempty"` // to a load
	FitsRun bool                         `json:",omitempty"`
	By      int32                        `json:",omitempty"`
	Renew   bool                         `json:",omitempty"`
	Length  int                          `json:",omitempty"` // of the bytes to read
	Expires int64                        `json:",omitempty"`
	Origin  format.Load                  `json:",omitzero"`
	Outcome Outcome                      `json:",omitzero"`
	Brief   bool                         `json:",omitempty"` // the writer will close soon, and takes no guests
	Failure *failure                     `json:",omitempty"`
	Data    []byte                       `json:"-"`
}

// Ref names a filter. With an ID it must still be that very filter.
// With a File it is an export in the guest's folder.
type Ref struct {
	Name string `json:",omitempty"`
	ID   uint64 `json:",omitempty"`
	File string `json:",omitempty"`
}

// Outcome has the fields of the root package's type of that name.
type Outcome struct {
	Count, Added, Removed, Missing uint64
	Risk                           float64
}

func (m *Message) sendOn(line *Line) error {
	row, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return line.Send(append(row, '\n'), m.Data)
}

// decoded takes apart what a line has received.
func decoded(whole []byte, receiveErr error) (m Message, err error) {
	if receiveErr != nil {
		return m, receiveErr
	}
	row, data, _ := bytes.Cut(whole, []byte("\n"))
	m.Data = data
	return m, json.Unmarshal(row, &m)
}

// Record returns the message's data as a record, which it checks as one from the disk.
func (m *Message) Record() (*format.Filter, error) {
	r, err := format.Decode(Name, m.Data)
	if err == nil {
		_, err = build.KindOf(Name, r)
	}
	return r, err
}

// Values returns the message's data as values.
func (m *Message) Values() []uint64 {
	values := make([]uint64, len(m.Data)/8)
	copy(osfs.Bytes(values), m.Data)
	return values
}

// failure is an error on its way from one process to another.
type failure struct {
	Text    string
	Matches []string      `json:",omitempty"` // the texts of the sentinels that it is
	Damage  *damage.Error `json:",omitempty"`
}

var sentinels = []error{
	format.ErrNotFound, format.ErrExists, format.ErrMismatch, format.ErrClosed, format.ErrRebuilding,
	osfs.ErrLocked, damage.ErrVersion, build.ErrFull, errors.ErrUnsupported, syscall.ENOSPC,
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	f.Damage, _ = errors.AsType[*damage.Error](err)
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Matches = append(f.Matches, sentinel.Error())
		}
	}
	return f
}

// err returns the error that the message carries, or nil.
func (m *Message) err() error {
	f := m.Failure
	if f == nil {
		return nil
	}
	matches := slices.DeleteFunc(slices.Clone(sentinels), func(err error) bool { return !slices.Contains(f.Matches, err.Error()) })
	if f.Damage != nil {
		matches = append(matches, f.Damage)
	}
	return format.Worded(f.Text, matches...)
}
