"""Problems as mixed-integer linear programmes, for HiGHS's branch and cut."""
