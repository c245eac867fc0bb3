import os

import pytest
from transcripts import check, each_line


@each_line("""
    "a/b"⊸•file.At¨ "c"‿"/c"‿""‿"../c" → "a/b/c"‿"/c"‿"a/b"‿"a/b/../c"
    •file.At "x" → •path∾"x"
    •file.path → •path
    •file.Parts "a/b.tar.gz" → "a/"‿"b.tar"‿".gz"
    {𝕏 "/a/b.c"}¨ •file.Name‿•file.Parent‿•file.BaseName‿•file.Extension → "b.c"‿"/a/"‿"b"‿".c"
    •file.Parent¨ "a"‿"/"‿"a/b/" → "./"‿"/"‿"a/"
    •file.Name "" → ! empty
    •file.Exists¨ "old"‿"new" → 1‿0
    •file.Type¨ "old"‿"."‿"link" → "fdl"
    •file.Size "old" → 4
    ∧´ 3600 > | (•UnixTime@) - {𝕏 "old"}¨ •file.Created‿•file.Accessed‿•file.Modified → 1
    6‿4‿0 •file.Permissions "old" ⋄ •file.Permissions "old" → 6‿4‿0
    8‿4‿0 •file.Permissions "old" → ! below 8
    (•file.Owner ≡ •file.Owner⊸•file.Owner) "old" → 1
    •file.RealPath "./link" → •file.At "old"
    ⟨"new" •file.Rename "old", •file.List "."⟩ → ⟨•file.At "new", "link"‿"new"⟩
    •FChars "new" •file.Copy "old" → "text"
    "link" •file.Rename "old" → ! exists
    "link" •file.Copy "old" → ! exists
    "new" •file.Copy⎊0 "none" ⋄ •file.Exists "new" → 0
    •file.CreateDir "old" → ! exists
    •file.CreateDir "d" ⋄ "d/.é" •FChars "" ⋄ •file.List "d" → ⟨".é"⟩
    •file.CreateDir "d" ⋄ "d/a" •FChars "" ⋄ ⟨•file.RemoveDir "d", •file.Exists "d"⟩ → 1‿0
    •file.Remove "link" ⋄ •file.List "" → ⟨"old"⟩
    •file.RemoveDir "" → ! empty
    •file.Remove "none" → ! none
    •file.Open "old" → ! does not yet define
    •FBytes "new" •FLines "a"‿""‿"é" → @+97‿10‿10‿195‿169‿10
    •FLines "new" •FLines ⟨⟩ → ⟨⟩
    l←(↕50)⥊¨<"abc"∾@+9 ⋄ l ≡ •FLines "new" •FLines l → 1
    •FChars "new" •FBytes 195‿169 → "é"
    "old" •FLines⎊0 ⟨"a", 1⟩ ⋄ "old" •FBytes⎊0 "⍉" ⋄ "old" •FChars⎊0 1‿2 ⋄ •FChars "old" → "text"
    "." •FChars "a" → ! directory
    •FLines "none" → ! /none"
    •FLines "new" •FBytes 97‿10‿255 → ! /new" is not UTF-8: see byte 2, on line 2
    •FChars "new" •FBytes 97‿13‿13‿10‿255 → ! see byte 4, on line 3
    m←•file.MapBytes "old" ⋄ m 'n'⌾⊑↩ ⋄ m ⋈ •FChars "old" → "next"‿"text"
    •file.MapBytes "new" •FChars "" → ""
    "a.bqn" •FChars "{𝕩}‿•args‿•name" ⋄ 1↓ 1‿2 •Import "a.bqn" → ⟨1‿2, "a.bqn"⟩
    "a.bqn" •FChars "n⇐1" ⋄ ⊐ ⟨•Import "a.bqn", •Import "./a.bqn", ⟨⟩ •Import "a.bqn"⟩ → 0‿0‿1
    •Import "a.bqn" •FChars "•Import •name" → ! imports itself
""")
def test_files(line, tmp_path):
    folder = tmp_path / "a földer"
    folder.mkdir()
    (folder / "old").write_text("text")
    (folder / "link").symlink_to("old")
    check(line, folder.resolve())


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("closed", [True, False])
def test_files_as_people_save_them(mark, end, closed, tmp_path):
    lines = ["# é", 'a ← "x', 'y"', "", "a"]
    (tmp_path / "a.bqn").write_bytes((mark + end.join(lines) + end * closed).encode())
    check('•Import "a.bqn" → "x"∾(@+10)∾"y"', tmp_path)
    check('≠¨ •FLines "a.bqn" → 3‿6‿2‿0‿1', tmp_path)
    check(f'≠ •FChars "a.bqn" → {12 + len(end) * (4 + closed)}', tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error_that_names_the_path():
    check('"/dev/full" •FChars "a" → ! "/dev/full": No space')


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc")
def test_map_bytes_maps(tmp_path):
    (tmp_path / "mapped").write_bytes(b"x" * 10000)
    check('m←•file.MapBytes "mapped" ⋄ ⟨∨´"/mapped"⍷•FBytes "/proc/self/maps", ≠m⟩ → 1‿10000', tmp_path)
