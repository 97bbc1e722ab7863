package cli

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/tools/filterstore/internal/guess"
	"github.com/filterstore/filterstore/tools/filterstore/internal/input"
)

// This file notices keys that a filter takes without complaint, although its list cannot be the right one for them.

// A load's label in the history says what its keys were, where the key type does not.
const (
	labelAddresses = "e-mail addresses"
	labelHashed    = "hashed with " // and the name of the hash
)

func (in *keyInput) label() string {
	switch {
	case in.hash != nil:
		return labelHashed + in.hash.Name
	case in.sawAddresses:
		return labelAddresses
	}
	return ""
}

// sharedLabel returns the label that all the loads of a filter's present keys have, or "" if they differ.
func sharedLabel(history filterstore.History) (label string) {
	for _, l := range slices.Backward(history.Loads) {
		switch {
		case l.Added == 0:
		case l.Label == "", label != "" && l.Label != label:
			return ""
		default:
			label = l.Label
		}
		if l.Action == filterstore.ActionRebuild {
			break
		}
	}
	return label
}

// askOf is expect for keys that are to be looked up in f. They are also compared with what is known of its list.
func (in *keyInput) askOf(f filter) error {
	history, err := historyOf(f)
	if err != nil {
		return err
	}
	in.compares, in.listLabel = true, sharedLabel(history)
	if local, ok := f.(localFilter); ok {
		in.adopted = local.AdoptedRate() > 0
	}
	if err := in.expect(f.Config().Keys); err != nil {
		return err
	}
	listHash, isHashed := strings.CutPrefix(in.listLabel, labelHashed)
	if isHashed && in.hash != nil && in.hash.Name != listHash {
		return fmt.Errorf("the filter was loaded with --hash %s, so no key would match with --hash %s; use --hash %[1]s", listHash, in.hash.Name)
	}
	return nil
}

// compareWithKeyType looks at the first keys that are given to a filter of text, or hashed. Other types refuse
// what does not suit them, but here another spelling of a key would only be absent.
func (in *keyInput) compareWithKeyType(b *input.Batch) error {
	if b.First {
		in.compared = 0
	}
	if !in.compares || in.compared >= sampleKeys || len(b.Keys) == 0 || in.flags.Raw || in.flags.Lines {
		return nil
	}
	isFirst, sample := in.compared == 0, b.Keys[:min(len(b.Keys), sampleKeys-in.compared)]
	in.compared += len(sample)
	var doubt string
	var sure bool
	switch {
	case in.hash != nil:
		doubt, sure = in.doubtHashing(b.Unhashed[:len(sample)])
	case in.keyType == "bytes", in.keyType == "caseless":
		detected := guess.KeyType(sample)
		if at := slices.IndexFunc(sample, guess.IsRange); at >= 0 && strings.HasPrefix(detected, "ip") {
			return &input.Error{Name: b.Source.Name, Line: b.Line(at), Err: in.errRangeAsText(sample[at])}
		}
		if isFirst {
			in.sawAddresses = in.keyType == "caseless" && detected == "caseless"
		}
		doubt, sure = in.doubtText(sample, detected)
	}
	if sure && isFirst && in.strict {
		return fmt.Errorf("%s\nRows on the list would pass for clean. See that this is the right column for this list; "+
			"if the list does hold these keys, spelt just as they are here, add --raw", doubt)
	}
	if doubt != "" {
		in.doubt = doubt
	}
	return nil
}

func (in *keyInput) errRangeAsText(key []byte) error {
	advice := "Create the filter with --keys ipv4 and check single addresses"
	if bytes.ContainsRune(key, ':') {
		advice = "No filter holds IPv6 ranges, so list single addresses"
	}
	return fmt.Errorf("%.100q is a range of addresses, and in a filter of %s keys it matches none of them\n"+
		"%s, or add --lines (with a table, --raw) to take ranges as text", key, in.keyType, advice)
}

// doubtHashing says why the keys may be no passwords, if they may, and whether that is all but sure.
func (in *keyInput) doubtHashing(sample [][]byte) (doubt string, sure bool) {
	switch guess.KeyTypeOfLines(sample) {
	case in.hash.KeyType():
		return "the input looks like digests already, and --hash hashes them again: leave it out", true
	case "caseless":
		return "the input looks like e-mail addresses, which --hash does not put in lower case: " +
			"for those, leave it out and create the filter with --keys " + emailTypes[filterstore.KeyType(in.hash.KeyType())], false
	}
	return "", false
}

// doubtText says why a filter of text may miss keys of the detected type, if it may, and whether that is all but sure.
func (in *keyInput) doubtText(sample [][]byte, detected string) (doubt string, sure bool) {
	// The list may be gone, so the advice never is to drop the filter.
	const remake = "make a new filter from its list with --keys "
	holdsAddresses, emailType := in.listLabel == labelAddresses, emailTypes[filterstore.KeyType(detected)]
	isPhones := detected == "" && (guess.Phones(sample) || in.keyType == "caseless" && guess.LongNumbers(sample))
	switch {
	case !isPhones && (detected == "" || detected == string(in.keyType)):
		return "", false
	case in.adopted:
		return "an adopted filter matches a key only as it was spelt for the old library", false
	case in.keyType == "caseless" && emailType != "":
		return "these are digests, and with caseless keys a digest does not match the e-mail address that it was made from: " +
			"if the filter holds addresses, " + remake + emailType, holdsAddresses
	case holdsAddresses:
		return "the filter was loaded with e-mail addresses, and these are none", true
	case isPhones:
		return fmt.Sprintf("these look like phone numbers, and with %s keys another spelling of one does not match: "+
			"if the filter holds phone numbers, %sphone:REGION, such as phone:US", in.keyType, remake), true
	case in.keyType == "caseless" && strings.HasPrefix(detected, "hex"):
		return "", false
	case detected == "caseless":
		detected += " if it has addresses, or with --keys email:md5, email:sha1 or email:sha256 if it has their digests"
	}
	return fmt.Sprintf("the filter has %s keys, so another spelling of these does not match: for that, %s%s", in.keyType, remake, detected), false
}
