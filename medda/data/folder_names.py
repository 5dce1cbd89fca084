# MOVED
# ruff: noqa
from medda.data.readers.folder_names import AUGMENTED as AUGMENTED
from medda.data.readers.folder_names import BEFORE_SIDE_OR_VISIT as BEFORE_SIDE_OR_VISIT
from medda.data.readers.folder_names import PATIENT as PATIENT
from medda.data.readers.folder_names import words as words
from medda.data.readers.folder_names import is_clinical as is_clinical
from medda.data.readers.folder_names import names_a_kind as names_a_kind
from medda.data.readers.folder_names import names_a_patient as names_a_patient
from medda.data.readers.folder_names import may_name_a_person as may_name_a_person
from medda.data.readers.folder_names import is_numbered as is_numbered
from medda.data.readers.folder_names import without_visit as without_visit
