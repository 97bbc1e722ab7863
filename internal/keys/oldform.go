package keys

import (
	"regexp"
	"strconv"
)

// Some countries have renumbered their phones, and lists still hold both forms.
// Most old forms have a length that is out of use, so a plan refuses them anyway.
// Those here would pass for other numbers, and be absent from a list that has
// the new form. They are refused and not converted, because a stored filter may
// hold the old form as a key, which a conversion would make absent.

// oldFormDigits is how many of a national number's first digits tell an old form.
const oldFormDigits = 4

// oldForms lists the renumberings.
var oldForms = []struct {
	code   uint64
	length int            // of the old national number
	start  *regexp.Regexp // its first digits
	reason string
}{
	// Radio phones, which start with 70, 77, 78 or 79, kept their eight digits.
	{55, 10, regexp.MustCompile(`^[1-9][1-9]([689]|7[1-6])`),
		"a Brazilian mobile number in its old form; put a 9 after the two-digit area code"},
	{84, 10, regexp.MustCompile(`^(12|16[2-9]|18[68]|199)`),
		"a Vietnamese mobile number in its old form; give it with the shorter prefix that it got in 2018"},
}

// explainOldForm says why number, which d was read as, is an old form, if it is.
func explainOldForm(d *dialled, number uint64) (reason string) {
	for _, old := range oldForms {
		if number/powersOf10[old.length] != old.code {
			continue
		}
		// The national number ends where d does. A memo must fork on these digits.
		d.seen = max(d.seen, d.count-old.length+oldFormDigits)
		digits := strconv.FormatUint(number, 10)
		if old.start.MatchString(digits[len(digits)-old.length:]) {
			return old.reason
		}
	}
	return ""
}
