package main

func Example() {
	main()
	// Output:
	// customers: 100000 keys, 0 pending
	// [7 99999 100000] [true true false]
}
