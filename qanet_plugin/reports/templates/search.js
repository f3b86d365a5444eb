"use strict";
// Search ignores case, accents and dashes.
const DASHES = /[\p{Pd}\u2212]/gu;
const STROKED = { "\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u0131": "i", "\u00df": "ss", "\u03c2": "\u03c3", "\u2019": "'" };

function plain(text) {
  const bare = text.normalize("NFKD").toLowerCase().replace(/[\p{M}\u00ad]/gu, "");
  return bare.replace(DASHES, "").replace(/[^\0-~]/g, (letter) => STROKED[letter] ?? letter);
}

function wordsOf(query) {
  return query.replace(DASHES, " ").split(/\s+/).map(plain).filter(Boolean);
}

// For each character, whether it is part of one of the words.
function foundIn(characters, words) {
  const found = characters.map(() => false);
  if (!words.length) return found;
  const forms = characters.map(plain);
  const owners = forms.flatMap((form, index) => Array(form.length).fill(index));
  const text = forms.join("");
  for (const word of words) {
    for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
      found.fill(true, owners[at], owners[at + word.length - 1] + 1);
    }
  }
  return found;
}
