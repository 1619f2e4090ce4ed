from .comparison import compare as compare
from .diagnosis import diagnose as diagnose
from .ranking import rank_reservoirs as rank_reservoirs
from .sweeps import sweep as sweep
from .tuning import find_edge_of_chaos as find_edge_of_chaos
from .tuning import tune as tune
