# MOVED
# ruff: noqa
from medda.scanner.corruption import gaussian_blur as gaussian_blur
from medda.scanner.corruption import shrink as shrink
from medda.scanner.corruption import enlarge as enlarge
from medda.scanner.corruption import with_monai as with_monai
from medda.scanner.corruption import with_albumentations as with_albumentations
from medda.scanner.corruption import albumentations as albumentations
