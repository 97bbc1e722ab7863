package keys

import "testing"

func TestUUID(t *testing.T) {
	const dashed, bare = "0a1b2c3d-0000-4000-8000-00000000abcd", "0a1b2c3d00004000800000000000abcd"
	uuid := mustNew(t, "uuid")
	checkSpellings(t, uuid, bare, dashed, bare, "{0A1B2C3D-0000-4000-8000-00000000ABCD}", "{"+bare+"}", "("+dashed+")",
		"urn:uuid:"+dashed, "URN:UUID:"+dashed, "0x"+bare, "  "+bare+"  ", `"`+dashed+`"`, "\ufeff"+dashed+"\r")
	for key, reason := range map[string]string{
		"": "0 hex digits", dashed[1:]: "31 hex digits", dashed + "0": "33 hex digits", "{" + dashed: "'{'",
		dashed + ",7": "','", "0a1b2c3d0-000-4000-8000-00000000abcd": "groups", "g" + bare[1:]: "'g'",
	} {
		checkRefused(t, uuid, key, reason)
	}
}
