module github.com/filterstore/filterstore/tools/phonerules

go 1.26.0

replace github.com/filterstore/filterstore => ../..

require (
	github.com/filterstore/filterstore v0.0.0-00010101000000-000000000000
	github.com/nyaruka/phonenumbers v1.8.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	golang.org/x/net v0.65.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)
