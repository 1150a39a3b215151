"""An XMP document whose lists can be read and edited. All else in it stays as it is."""

import re
from collections.abc import Callable, Iterator, Sequence

from lxml import etree

from fuzzydist.errors import first_line
from fuzzydist.sources.keywords.fields import ADDED_KEYWORDS, FIELDS, Field, Keywords

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_TOOLKIT = "{adobe:ns:meta/}xmptk"
_NEW = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="fuzzydist">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>"""
_DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>\n'

Element = etree._Element


class NotXmpError(Exception):
    pass


class Packet:
    def __init__(self, data: bytes = _DECLARATION + _NEW) -> None:
        # Writers pad a packet with spaces or NUL bytes. In UTF-16 a NUL may be half of a character.
        data = data.strip(b" \t\r\n\0") if b"\0" not in data[:4] else data
        try:
            self._root = etree.fromstring(data, etree.XMLParser(resolve_entities=False, strip_cdata=False))
        except etree.XMLSyntaxError as error:
            raise NotXmpError(f"it is not valid XML ({first_line(error.msg)})") from None
        found = list(self._root.iter(f"{_RDF}RDF"))
        if len(found) != 1 or self._root.getroottree().docinfo.internalDTD:
            raise NotXmpError("it is XML, but not XMP")
        self._rdf, self._has_declaration = found[0], bool(re.match(rb"\W*xml ", data))

    def to_bytes(self) -> bytes:
        text = etree.tostring(self._root.getroottree(), encoding="UTF-8", xml_declaration=False)
        return _DECLARATION * self._has_declaration + text + b"\n"

    @property
    def is_blank(self) -> bool:
        """Whether it is a new document of ours, or has become one again."""
        has_properties = any(len(each) or set(each.attrib) - {f"{_RDF}about"} for each in self._rdf)
        return self._root.get(_TOOLKIT) == "fuzzydist" and not has_properties

    def keywords(self) -> Keywords:
        return {field: items for field in FIELDS if (items := self.items(field))}

    def personal_keywords(self) -> Keywords:
        """Return the keywords without those that an export has added."""
        ours = [[each] for each in self.items(ADDED_KEYWORDS)]
        kept = {
            field: [each for each in items if field.path(each) not in ours] for field, items in self.keywords().items()
        }
        return {field: items for field, items in kept.items() if items}

    def items(self, field: Field) -> list[str]:
        """Some writers store a single keyword as plain text, or as an attribute."""
        texts = [each.get(_tag(field), "") for each in self._rdf.iterchildren(etree.Element)]
        for element in self._elements(field):
            texts += map(_text, list(element.iterfind(f"*/{_RDF}li")) or [element])
        return [text for text in texts if text.strip()]

    def add(self, field: Field, texts: Sequence[str]) -> None:
        for text in texts:
            _append(self._array(field), f"{_RDF}li").text = text

    def remove(self, field: Field, is_unwanted: Callable[[str], bool] = lambda _: True) -> None:
        """Remove some items or all, and the field with its last one."""
        if any(map(is_unwanted, self.items(field))):
            self._array(field)
            for element in self._elements(field):
                for item in element.findall(f"*/{_RDF}li"):
                    if is_unwanted(_text(item)):
                        _detach(item)
                if element.find(f"*/{_RDF}li") is None:
                    _detach(element)

    def _elements(self, field: Field) -> list[Element]:
        return self._rdf.findall(f"*/{_tag(field)}")

    def _array(self, field: Field) -> Element:
        """Return the field's array. If it has none, one is made of what it holds."""
        for array in self._arrays(field):
            return array
        texts, elements = self.items(field), self._elements(field)
        for element in elements:
            _detach(element)
        for each in self._rdf.iterchildren(etree.Element):
            each.attrib.pop(_tag(field), "")
        description = next(self._rdf.iterchildren(etree.Element), None)
        if description is None:
            description = _append(self._rdf, f"{_RDF}Description")
            description.set(f"{_RDF}about", "")
        array = _append(_append(description, _tag(field), {field.prefix: field.namespace}), _RDF + field.array)
        self.add(field, texts)
        return array

    def _arrays(self, field: Field) -> Iterator[Element]:
        kinds = [_RDF + kind for kind in ("Bag", "Seq", "Alt")]
        return (array for element in self._elements(field) for array in element if array.tag in kinds)


def _tag(field: Field) -> str:
    return f"{{{field.namespace}}}{field.name}"


def _text(item: Element) -> str:
    """An item with qualifiers has its text in `rdf:value`."""
    return item.findtext(f".//{_RDF}value") or item.get(f"{_RDF}value") or item.text or ""


def _append(parent: Element, tag: str, prefixes: dict[str, str] | None = None) -> Element:
    """Add a last child, on a line of its own."""
    if len(parent):
        closing, parent[-1].tail = parent[-1].tail, parent.text
    else:
        closing = "\n" + " " * len(list(parent.iterancestors()))
        parent.text = closing + " "
    child = etree.SubElement(parent, tag, nsmap=prefixes)
    child.tail = closing
    return child


def _detach(element: Element) -> None:
    parent, before = element.getparent(), element.getprevious()
    assert parent is not None
    if before is not None:
        before.tail = element.tail
    parent.remove(element)
    if not len(parent):
        parent.text = None
