package main

func Example() {
	main()
	// Output:
	// minute 0: send "disk full"
	// minute 5: send "queue slow"
	// minute 50: mute "disk full"
	// minute 100: mute "disk full"
	// minute 100: send "queue slow"
	// minute 200: send "disk full"
}
