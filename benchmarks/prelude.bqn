# Stands before every timed script. It relies only on IEEE arithmetic, so that every implementation
# gets the same data and the same checksums.

# Range, as in •MakeRand. A number is the fractional part of the product of two hashed counters. One
# factor changes with each chunk and the other along it, so a chunk costs a few passes, all in cache.
r ← {
  chunk ← 2⋆16 ⋄ prime ← 94906249 ⋄ counter ← 0  # prime⋆2 is below 2⋆53
  Mix ← {prime|×˜𝕩-1234567}⍟3
  Factors ← {
    high ← Mix prime|7919×counter+↕𝕩
    counter +↩ 𝕩
    256 + 256 × prime ÷˜ high + prime ÷˜ Mix prime|31×high
  }
  Seek ⇐ {counter ↩ 𝕩}
  Range ⇐ {
    𝕊 limit: ⊑ 1 𝕊 limit;
    shape 𝕊 limit:
      count ← ×´⥊shape
      along ← Factors chunk⌊count
      # The product leaves a fraction's last bits 0, and the factor just below 1 fills them.
      scale ← (0=limit) ⊑ ⟨⌊limit⊸×, 0.9999999999⊸×⟩
      shape ⥊ ∾ {Scale (⊢-⌊) 𝕩×along}¨ Factors 1⌈⌈count÷chunk
  }
}

# A whole number that depends on a value's shape, nesting and contents, but hardly on a float's last bit.
benchChecksum ← {
  chunk ← 2⋆16 ⋄ weights ← 1+251|↕chunk
  Combine ← {1000000007|𝕨+31×𝕩}´
  Weigh ← {
    fractions ← (⊢-⌊) 0.6180339887498949×𝕩
    finite ← (fractions=fractions)/fractions
    (≠finite) + +´((≠finite)↑weights)×⌊65536×finite
  }
  Numbers ← {𝕊 list: 0 Combine {Weigh (chunk⌊(≠list)-𝕩)↑𝕩↓list}¨ chunk×↕⌈chunk÷˜≠list}
  Atom ← {1=•Type 𝕩 ? Weigh ⋈𝕩; 2=•Type 𝕩 ? 1+Weigh ⋈𝕩-@; •Type 𝕩}
  Simple ← {2=•Type⊑𝕩 ? 1+Numbers 𝕩-@; Numbers +𝕩}⎊{Numbers Atom¨𝕩}
  {
    0=≡𝕩 ? Atom 𝕩;
    0=×´≢𝕩 ? 0 Combine ≢𝕩;
    1=≡𝕩 ? (Simple ⥊𝕩) Combine 1∾≢𝕩;
    (𝕊∾⥊¨⥊𝕩) Combine 𝕊¨⟨≠¨𝕩, =¨𝕩⟩
  }
}

benchResult ← 0

# Prints the best time for one call of `step`, which sets benchResult, and that result's checksum. Calls are
# timed in batches: at least two, and as many more as fit in `budget` seconds.
BenchReport ← {𝕊 label‿budget‿step:
  best ← ∞ ⋄ spent ← batches ← 0 ⋄ calls ← 1
  {𝕊:
    benchResult ↩ 0
    time ← 1e¯10 ⌈ calls Step•_timed @
    best ⌊↩ time ⋄ spent +↩ calls×time ⋄ batches +↩ 1
    calls ↩ (100×calls) ⌊ ⌈budget÷5×time
  }•_while_{𝕊: (spent<budget)∨batches<2} @
  •Out ∾⟨"timed ", label, " ", •Repr best, " ", •Repr BenchChecksum benchResult⟩
  benchResult ↩ 0
}
