package cli

import (
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/format"
)

func TestDamagedRecordCanBeReplaced(t *testing.T) {
	_, err := format.Decode(format.CatalogName, []byte("not a record"))
	if got := advice(err); !strings.Contains(got, "create --replace") {
		t.Errorf("the advice for %q is %q", err, got)
	}
}
