package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// This file chooses a new filter's key type from its input, and refuses keys that the type would take and never match.

// sampleKeys is how many of the first keys are looked at.
const sampleKeys = 1000

// expect tells the readers the filter's key type. Call it before any key is read.
func (in *keyInput) expect(keyType filterstore.KeyType) error {
	in.keyType = keyType
	for _, reader := range in.readers {
		reader.SetKeyType(string(keyType))
	}
	if in.hash == nil || string(keyType) == in.hash.KeyType() || keyType == "caseless" {
		return nil
	}
	return fmt.Errorf("--hash %s needs a filter that was created with --keys %s, and this one has %s keys",
		in.flags.hash, in.hash.KeyType(), keyType)
}

// chooseKeyType returns the type for a new filter whose settings name none, or "" to leave it to
// the default. The readers go on judging by content, as they did for the keys that it looks at.
func (in *keyInput) chooseKeyType(cfg filterstore.Config) (filterstore.KeyType, error) {
	var source *input.Source
	sample, err := await(in.app.ctx, func() (sample [][]byte, err error) {
		sample, source, err = in.readers[0].Sample(sampleKeys)
		return sample, err
	})
	if err != nil || len(sample) == 0 {
		return "", err
	}
	cfg.Keys = filterstore.KeyType(in.guessKeyType(sample))
	if source.Hosts {
		cfg.Keys = "domain"
	}
	if cfg.Keys == "ip" && strings.EqualFold(string(cfg.Kind), string(filterstore.Exact)) {
		cfg.Keys = "ipv4"
	}
	// A fixed filter's capacity may still be unknown, and says nothing about the type.
	cfg.Fixed = false
	resolved, err := cfg.Resolve()
	isDigits := keys.AllDigits(sample)
	isJoined := slices.ContainsFunc(in.flags.Columns, func(column string) bool { return strings.Contains(column, "+") })
	switch {
	case err != nil || resolved.Keys != "bytes":
	case isJoined && (isDigits || guess.Phones(sample)):
		return "", errors.New("the joined cells are numbers, and as bytes they would match no other spelling\n" +
			"Add --keys phone:REGION, such as phone:US, or --keys int; --keys bytes keeps them as text")
	case isDigits:
		in.hint = "the keys are digits alone: --keys int or --keys phone:REGION would be exact and far smaller"
	case guess.Phones(sample):
		in.hint = "these look like phone numbers, and with bytes keys another spelling of one does not match: " +
			"for that, drop the filter and create it with --keys phone:REGION, such as phone:US"
	}
	if err != nil { // such as digests for an exact filter, whose own keys will refuse them
		cfg.Keys = ""
	}
	in.keyType, in.detected = cfg.Keys, cfg.Keys != ""
	in.sawAddresses = cfg.Keys == "caseless"
	return cfg.Keys, nil
}

// guessKeyType returns the type that suits most of the sample, or "". The type will refuse the other keys, with advice.
func (in *keyInput) guessKeyType(sample [][]byte) string {
	if in.flags.Lines {
		return guess.KeyTypeOfLines(sample)
	}
	return guess.KeyType(sample)
}

// emailTypes names the type that hashes e-mail addresses, for each type of digests that has one.
var emailTypes = map[filterstore.KeyType]string{"hex:32": "email:md5", "hex:40": "email:sha1", "hex:64": "email:sha256"}

// reasonWrappedEmail is why refuseWrappedEmails refuses a key.
const reasonWrappedEmail = "an e-mail address with other text or an invisible character in or around it, which would not match the address alone"

// refuseWrappedEmails moves keys such as "Ann <ann@example.com>" to b.Bad. The caseless type,
// which lists of addresses get, would take them as they are. In dedup a whole line is meant.
func (in *keyInput) refuseWrappedEmails(b *input.Batch) {
	if in.keyType != "caseless" || in.flags.Lines || in.flags.Raw || in.flags.OneKey {
		return
	}
	var refusals []input.Refusal
	for i, key := range b.Keys {
		if keys.WrapsEmail(key) {
			refusals = append(refusals, input.Refusal{Index: i, Reason: reasonWrappedEmail})
		}
	}
	b.Refuse(refusals)
}

// describeKeys names the key type for a summary.
func (in *keyInput) describeKeys(cfg filterstore.Config) string {
	if in.detected {
		return fmt.Sprintf("key type %s, chosen from the first keys", cfg.Keys)
	}
	return "key type " + string(cfg.Keys)
}
