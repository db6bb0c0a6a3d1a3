"""One image's labels, as each tool writes them. Boxes are x, y, width and height in pixels."""

import json
from xml.sax.saxutils import escape

FRAME, BOX = (80, 40), (20, 10, 16, 16)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def voc(*labels, box=BOX, image="", inside=""):
    x, y, width, height = box
    edges = {"xmin": x + 1, "ymin": y + 1, "xmax": x + width, "ymax": y + height}
    drawn = "".join(f"<{name}>{at}</{name}>" for name, at in edges.items())
    objects = "".join(
        f"<object>{inside}<name>{escape(label)}</name><bndbox>{drawn}</bndbox></object>"
        for label in labels
    )
    size = "<size><width>{}</width><height>{}</height></size>".format(*FRAME)
    return f"<annotation><filename>{image}</filename>{size}{objects}</annotation>"


def labelme(*shapes, flags=()):
    """A shape is a label alone, or with its type, its points and its group."""
    whole = [(s, "rectangle", [[36, 26], [20, 10]]) if isinstance(s, str) else s for s in shapes]
    keys = ("label", "shape_type", "points", "group_id")
    return json.dumps(
        {
            "flags": dict(flags),
            "shapes": [dict(zip(keys, shape, strict=False)) for shape in whole],
            "imageData": None,
            "imageWidth": FRAME[0],
            "imageHeight": FRAME[1],
        }
    )


def yolo(number, outline=False):
    shape = "0.25 0.25 0.45 0.3 0.3 0.65" if outline else "0.35 0.45 0.2 0.4"
    return f"{number} {shape}\n"


def xmp(*keywords, field="lr:hierarchicalSubject"):
    items = "".join(f"<rdf:li>{escape(keyword)}</rdf:li>" for keyword in keywords)
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
        ' xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/"'
        f' xmlns:digiKam="http://www.digikam.org/ns/1.0/"><{field}><rdf:Bag>{items}</rdf:Bag>'
        f'</{field}></rdf:Description></rdf:RDF></x:xmpmeta>  <?xpacket end="w"?>'
    )
