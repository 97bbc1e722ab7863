package cli

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/keys"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// This file chooses a new filter's key type from its input, and notices input that does not suit a filter's type.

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
	cfg.Keys = filterstore.KeyType(detect(sample))
	if source.Hosts {
		cfg.Keys = "domain"
	}
	if cfg.Keys == "ip" && strings.EqualFold(string(cfg.Kind), string(filterstore.Exact)) {
		cfg.Keys = "ipv4"
	}
	// A fixed filter's capacity may still be unknown, and says nothing about the type.
	cfg.Fixed = false
	resolved, err := cfg.Resolve()
	if err == nil && resolved.Keys == "bytes" && keys.AllDigits(sample) {
		in.hint = "the keys are digits alone: --keys int or --keys phone:REGION would be exact and far smaller"
	}
	if err != nil { // such as digests for an exact filter, whose own keys will refuse them
		cfg.Keys = ""
	}
	in.keyType, in.detected = cfg.Keys, cfg.Keys != ""
	return cfg.Keys, nil
}

// detect is keys.Detect for a list whose first line may be a heading. The type will refuse that line, with advice.
func detect(sample [][]byte) string {
	detected := keys.Detect(sample)
	if detected == "" && len(sample) > 1 && input.IsColumnName(sample[0]) {
		return keys.Detect(sample[1:])
	}
	return detected
}

// compareWithKeyType looks at the first keys that are given to a filter of text. Other types refuse
// what does not suit them, but here another spelling of a key would only be absent.
func (in *keyInput) compareWithKeyType(b *input.Batch) error {
	if b.First {
		in.compared = 0
	}
	if !in.compares || in.compared >= sampleKeys || len(b.Keys) == 0 || in.flags.Raw || in.flags.Lines {
		return nil
	}
	sample := b.Keys[:min(len(b.Keys), sampleKeys-in.compared)]
	in.compared += len(sample)
	if in.hash != nil {
		texts := b.Texts()[:len(sample)]
		if keys.Detect(texts) == in.hash.KeyType() {
			in.hint = "the input looks like digests already, and --hash has hashed them again"
		}
		return nil
	}
	if in.keyType != "bytes" && in.keyType != "caseless" {
		return nil
	}
	detected := detect(sample)
	isRange := func(key []byte) bool { return bytes.ContainsAny(key, "/-") }
	switch {
	case strings.HasPrefix(detected, "ip") && slices.ContainsFunc(sample, isRange):
		at := slices.IndexFunc(sample, isRange)
		return &input.Error{Name: b.Source.Name, Line: b.Line(at), Err: fmt.Errorf(
			"%.100q is a range of addresses, and in a filter of %s keys it matches none of them\n"+
				"Create the filter with --keys ipv4 and check single addresses, or add --lines (with a table, --raw) to take ranges as text",
			sample[at], in.keyType)}
	case detected == "", in.keyType == "caseless" && (detected == "caseless" || strings.HasPrefix(detected, "hex")):
	default:
		in.doubt = fmt.Sprintf("the filter has %s keys, so another spelling of these does not match: "+
			"for that, drop it and create it with --keys %s", in.keyType, detected)
	}
	return nil
}

// describeKeys names the key type for a summary.
func (in *keyInput) describeKeys(cfg filterstore.Config) string {
	if in.detected {
		return fmt.Sprintf("key type %s, chosen from the first keys", cfg.Keys)
	}
	return "key type " + string(cfg.Keys)
}
