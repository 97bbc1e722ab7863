package catalog

import (
	"errors"
	"slices"
	"testing"

	"github.com/filterstore/filterstore/internal/format"
)

func TestRosterFollowsRenamesAndExpiries(t *testing.T) {
	var (
		r    Roster[int]
		a, b = new(int), new(int)
	)
	r.Reset(map[string]Listing[int]{"unopened": {ID: 9, Expires: 5}}, ErrNamesLost)
	r.Enter(a, &format.Filter{ID: 1, Name: "old", Expires: 5})
	r.Enter(a, &format.Filter{ID: 1, Name: "new", Expires: 7}, "old")
	if r.Named("new") != a || r.Named("old") != nil || r.Named("unopened") != nil || !slices.Equal(r.Expired(6), []string{"unopened"}) {
		t.Errorf("after a rename, %v have expired", r.Expired(6))
	}
	if taken, expired, err := r.Taken("new", 7); !taken || !expired || err != nil {
		t.Errorf("Taken says %v, %v, %v", taken, expired, err)
	}
	if _, _, err := r.Taken("old", 0); !errors.Is(err, ErrNamesLost) {
		t.Errorf("a name that may be lost gives %v", err)
	}
	r.Enter(b, &format.Filter{ID: 2, Name: "new"})
	r.ForgetGone(&format.Filter{ID: 1, Name: "new"})
	if r.WithID(1) != nil || r.Forget("new") != b || len(r.All()) > 0 {
		t.Error("a filter that is gone has taken its successor's name with it, or stays")
	}
}
