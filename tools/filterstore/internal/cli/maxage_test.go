package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/units"
)

type updatedAt struct {
	filter
	time time.Time
}

func (u updatedAt) History() (filterstore.History, error) {
	return filterstore.History{Updated: u.time}, nil
}

func TestMaxAge(t *testing.T) {
	const day = 24 * time.Hour
	limit := maxAgeFlag{units.Duration(31 * day)}
	if err := limit.check("dnc", updatedAt{time: time.Now().Add(-30 * day)}); err != nil {
		t.Error(err)
	}
	for want, f := range map[string]filter{
		"longer ago than --max-age 31d": updatedAt{time: time.Now().Add(-32 * day)},
		`the age of "dnc" is unknown`:   updatedAt{},
		"a filter in Redis":             redisFilter{},
	} {
		if err := limit.check("dnc", f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
