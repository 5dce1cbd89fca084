"""What a reader can see in a report's files."""

import re
import shutil
import subprocess
from zipfile import ZipFile


def text_of(path):
    """Less the bytes of embedded images, where any word can occur. A PDF needs poppler."""
    if path.suffix == ".pdf":
        if not shutil.which("pdftotext"):
            return ""
        return subprocess.check_output(["pdftotext", path, "-"], text=True)
    if path.suffix == ".xlsx":
        with ZipFile(path) as workbook:
            return " ".join(workbook.read(name).decode() for name in workbook.namelist())
    return re.sub(r'base64,[^"]+', "", path.read_text(encoding="utf-8"))
