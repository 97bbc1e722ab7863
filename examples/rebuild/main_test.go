package main

func Example() {
	main()
	// Output:
	// before commit: [pardoned.example spam.example reported.example]
	// after commit: [spam.example phish.example reported.example]
}
