package search

import (
	"strings"

	"github.com/kljensen/snowball/english"
)

// Term returns what a word is indexed under, or "" for one that says nothing by itself.
// Only English is stemmed. In other languages, common words just weigh little.
func Term(word string) string {
	if !isEnglish(word) {
		return word
	}
	if base, irregular := baseForms[word]; irregular {
		word = base
	}
	if english.IsStopWord(word) || moreStopWords[word] {
		return ""
	}
	return english.Stem(word, true)
}

func isEnglish(word string) bool {
	return !strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' })
}

// moreStopWords are the modal verbs, and what is left of negations without their ending.
var moreStopWords = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(`could would might must shall also ever
		didn doesn isn wasn aren weren haven hasn hadn couldn wouldn shouldn`) {
		set[word] = true
	}
	return set
}()

// baseForms holds the common irregular forms, which no stemmer finds. A question says
// "did you buy", and its answer "I bought".
var baseForms = func() map[string]string {
	bases := map[string]string{}
	for group := range strings.FieldsSeq(`become:became begin:began:begun break:broke:broken bring:brought build:built
		buy:bought catch:caught child:children choose:chose:chosen come:came draw:drew:drawn drink:drank:drunk
		drive:drove:driven eat:ate:eaten fall:fell:fallen feed:fed feel:felt fight:fought find:found fly:flew:flown
		foot:feet forget:forgot:forgotten get:got:gotten give:gave:given go:went:gone:goes grow:grew:grown hear:heard
		hide:hid:hidden hold:held keep:kept know:knew:known lead:led learn:learnt leave:left lend:lent lose:lost
		make:made man:men mean:meant meet:met pay:paid person:people ride:rode:ridden run:ran say:said see:saw:seen
		sell:sold send:sent shoot:shot sing:sang:sung sit:sat sleep:slept speak:spoke:spoken spend:spent stand:stood
		steal:stole:stolen swim:swam:swum take:took:taken teach:taught tell:told think:thought throw:threw:thrown
		tooth:teeth understand:understood wake:woke:woken wear:wore:worn win:won woman:women write:wrote:written`) {
		forms := strings.Split(group, ":")
		for _, form := range forms[1:] {
			bases[form] = forms[0]
		}
	}
	return bases
}()
