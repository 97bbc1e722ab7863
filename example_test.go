package filterstore_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/filterstore/filterstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func temporaryStore() (store *filterstore.Store, cleanUp func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	store, err = filterstore.Open(dir, nil)
	check(err)
	return store, func() { check(errors.Join(store.Close(), os.RemoveAll(dir))) }
}

func Example() {
	store, cleanUp := temporaryStore()
	defer cleanUp()

	emails, err := store.CreateFilterIfNotExists("emails", filterstore.Config{Capacity: 1_000_000, FPRate: 0.001, Keys: "caseless"})
	check(err)
	check(emails.AddString("Ada@Example.org"))

	found, err := emails.HasBatch(nil, [][]byte{[]byte("ada@example.org"), []byte("bob@example.org")})
	check(err)
	fmt.Println(found)
	// Output: [true false]
}

func ExampleLoader() {
	store, cleanUp := temporaryStore()
	defer cleanUp()
	optOuts, err := store.CreateFilter("opt-outs", filterstore.Config{Keys: "phone:US"})
	check(err)
	check(optOuts.AddString("(202) 555-0143"))

	// A day's changes take effect together, or not at all.
	loader, err := optOuts.NewLoader()
	check(err)
	defer loader.Close()
	check(loader.AddBatch([][]byte{[]byte("202.555.0199"), []byte("+44 20 7946 0123")}))
	check(loader.RemoveBatch([][]byte{[]byte("+1 202 555 0143")}))
	check(loader.Commit())

	for number, err := range optOuts.Numbers() {
		check(err)
		fmt.Printf("+%d\n", number)
	}
	// Output:
	// +12025550199
	// +442079460123
}

func ExampleTyped() {
	store, cleanUp := temporaryStore()
	defer cleanUp()
	filter, err := store.CreateFilter("views", filterstore.Config{FPRate: 1e-6})
	check(err)

	type view struct{ user, article int }
	views := filterstore.NewTyped(filter, func(dst []byte, v view) []byte { return fmt.Appendf(dst, "%d/%d", v.user, v.article) })
	for _, v := range []view{{1, 23}, {12, 3}, {1, 23}} {
		first, err := views.AddIfNew(v)
		check(err)
		fmt.Println(v, first)
	}
	// Output:
	// {1 23} true
	// {12 3} true
	// {1 23} false
}

func ExamplePlan() {
	plan, err := filterstore.Plan(filterstore.Config{Capacity: 5_000_000_000, FPRate: 0.01})
	check(err)
	fmt.Printf("Bloom: %.1f GB\n", float64(plan.Bytes)/1e9)
	fmt.Printf("Exact: %.1f GB\n", float64(filterstore.PlanExact(5_000_000_000, 7_000_000_000).Bytes)/1e9)
	// Output:
	// Bloom: 6.5 GB
	// Exact: 0.9 GB
}
