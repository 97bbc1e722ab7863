package cli

import (
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/filterstore/filterstore"
)

// historyInfo is a filter's history as log and scrub report it. A time that is unknown is left out.
type historyInfo struct {
	Name    string     `json:"name"`
	Created time.Time  `json:"created,omitzero"`
	Updated time.Time  `json:"updated,omitzero"`
	Loads   []loadInfo `json:"loads"`
}

type loadInfo struct {
	Time         time.Time          `json:"time"`
	Action       filterstore.Action `json:"action"`
	Label        string             `json:"label,omitempty"`
	Added        uint64             `json:"added"`
	Removed      uint64             `json:"removed"`
	Rejected     uint64             `json:"rejected"`
	Files        []fileInfo         `json:"files"`
	OmittedFiles int                `json:"omitted_files,omitempty"`
}

type fileInfo struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

func (a *app) logCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "log STORE NAME",
		Short: "Show when and from which files a filter was loaded",
		Long: `Show when a filter was created and last updated, and its latest loads, oldest
first: the keys added, removed and rejected, and each file with its SHA-256.`,
		Example:           `  filterstore log ./store optout --json`,
		Args:              takes(2, 2),
		ValidArgsFunction: a.completeFilter,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withLocal(args[0], toRead, func(s localStore) error {
				f, err := s.open(args[1], "")
				if err != nil {
					return err
				}
				history, err := f.History()
				if err != nil {
					return err
				}
				info := describeHistory(args[1], history)
				if asJSON {
					return writeJSON(a.stdout, info)
				}
				_, err = io.WriteString(a.stdout, info.text())
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func describeHistory(name string, history filterstore.History) historyInfo {
	info := historyInfo{Name: name, Created: history.Created.UTC(), Updated: history.Updated.UTC(), Loads: []loadInfo{}}
	for _, l := range history.Loads {
		entry := loadInfo{
			Time: l.Time.UTC(), Action: l.Action, Label: l.Label, Added: l.Added, Removed: l.Removed, Rejected: l.Rejected,
			Files: []fileInfo{}, OmittedFiles: l.OmittedFiles,
		}
		for _, file := range l.Files {
			entry.Files = append(entry.Files, describeFile(file))
		}
		info.Loads = append(info.Loads, entry)
	}
	return info
}

func describeFile(file filterstore.OriginFile) fileInfo {
	return fileInfo{Name: file.Name, SHA256: hex.EncodeToString(file.SHA256[:])}
}

// text quotes names and labels, so that none can pass for a line of the log.
func (h historyInfo) text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "created  %s\nupdated  %s\n", moment(h.Created), moment(h.Updated))
	for _, l := range h.Loads {
		fmt.Fprintf(&text, "\n%s  %s: %s\n", moment(l.Time), l.Action, l.counts())
		if l.Label != "" {
			fmt.Fprintf(&text, "  %q\n", l.Label)
		}
		for _, file := range l.Files {
			fmt.Fprintf(&text, "  %s  %q\n", file.SHA256, file.Name)
		}
		if l.OmittedFiles > 0 {
			fmt.Fprintf(&text, "  and %s\n", counted(uint64(l.OmittedFiles), "more file"))
		}
	}
	return text.String()
}

func (l loadInfo) counts() string {
	if l.Action == filterstore.ActionAdopt {
		return "about " + counted(l.Added, "key")
	}
	return fmt.Sprintf("%s added, %s removed, %s rejected", commas(l.Added), commas(l.Removed), commas(l.Rejected))
}

// A historian is a filter that keeps a history. One in Redis does not.
type historian interface {
	History() (filterstore.History, error)
}

// historyOf returns f's history, which is empty if it keeps none.
func historyOf(f filter) (filterstore.History, error) {
	if keeper, ok := f.(historian); ok {
		return keeper.History()
	}
	return filterstore.History{}, nil
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "unknown"
	}
	return t.UTC().Format(time.RFC3339)
}
