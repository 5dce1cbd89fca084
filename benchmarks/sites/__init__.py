"""Does `method: auto` help, and never harm, across real and simulated sites?"""
